// The scores above the list, and the counts of errors below it.
const errorLink = (text, count, ...name) => (count ? link(text, () => showOnly(name.join("."))) : text);

function showScores() {
  if (!content.signature) return byId("scores").append(note("There are no references, so nothing is scored. The videos are shuffled, which is a good order to label them in."));
  const names = Object.keys(content.labels);
  const lacks = (model, number) => model.missing > 0 && note(
    errorLink(`${model.name} lacks ${counted(model.missing)} of the references' videos`, model.missing, "lacking", number),
    ". SODA_c skips them, and the other scores count them as empty.");
  byId("scores").append(make("div", {},
    table(["model", ...Object.values(content.labels)], content.models.map((model) => [model.name, ...names.map((name) => fixed(model.scores[name], 2))])),
    note(content.signature),
    content.models.map(lacks),
    !content.is_english && note("The references are not English, so only precision, recall and F1 hold.")));
}

function totalsTable({ timing, poor, repetition }, number) {
  const errorRow = (label, kind, count, whole) => [label, share(count, whole)].map((text) => errorLink(text, count, kind, number));
  const both = (pair) => (pair ? `${fixed(pair[0])} s, ${fixed(pair[1])} s` : fixed(null));
  const scored = timing && [
    errorRow("missed events", "missed", timing.missed, timing.true),
    errorRow("extra events", "extra", timing.extra, timing.extra + timing.found),
    errorRow("poor sentences", "poor", poor, timing.found),
    ["median error of start, end", both(timing.boundary_seconds)],
    ["mean lateness of start, end", both(timing.late_seconds)],
  ];
  return table(["in all", ""], [
    ...(scored ?? []),
    ["distinct sentences", share(repetition.distinct, repetition.sentences)],
    errorRow("repeats within a video", "repeats", repetition.repeats, repetition.sentences),
  ]);
}

function lengthsTable({ timing }, number) {
  return table(["event length", "events", "missed", content.is_english ? "METEOR if found" : "word overlap"], timing.by_length.map((group) => [
    lengthsText(group), counted(group.events), errorLink(share(group.missed, group.events), group.missed, "length", number, group.group), fixed(group.meteor),
  ]));
}

function showMistakes() {
  const measure = content.is_english ? "METEOR" : "overlap of words";
  byId("mistakes").append(make("div", {},
    make("h2", {}, "Where the errors are"),
    note("A count leads to its videos.", content.signature && [
      " A true event is found if a predicted event of its own overlaps it with an IoU of 0.5 or more.",
      ` That event's sentence is poor if its ${measure} is below ${fixed(100 * content.poor_below, 0)}.`,
    ]),
    content.models.map((model, number) => [
      make("h3", {}, model.name),
      make("div", { className: "cards" },
        totalsTable(model, number),
        model.timing && lengthsTable(model, number),
        table(["commonest sentences", "times"], model.repetition.commonest.map(([sentence, count], rank) => [sentence, errorLink(counted(count), count, "sentence", number, rank)]))),
    ])));
}
