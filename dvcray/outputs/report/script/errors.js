// The kinds of error by which the list can be filtered. `count` says how many a video has.
const ERRORS = new Map(Object.entries({
  missed: { title: () => "missed events", count: (video, own) => missedIn(video, own).length },
  extra: { title: () => "extra events", count: (_, own) => (own.pairs ? (own.events?.length ?? 0) - own.pairs.length : 0) },
  poor: { title: () => "poor sentences", count: (_, own) => own.poor?.length },
  repeats: { title: () => "repeated sentences", count: (_, own) => own.repeats?.length },
  lacking: { title: () => "no predictions", count: (video, own) => Number(Boolean(truthOf(video)) && !own.events) },
  length: {
    title(model, group) {
      const lengths = model.timing?.by_length.find((each) => each.group === group);
      return lengths && `missed events of ${lengthsText(lengths)}`;
    },
    count: (video, own, group) => missedIn(video, own).filter((index) => video.length_groups[index] === group).length,
  },
  sentence: {
    title: (model, rank) => model.repetition.commonest[rank] && `\u201c${model.repetition.commonest[rank][0]}\u201d`,
    count: (_, own, rank) => own.commonest?.filter((each) => each === rank).length,
  },
}));
const lengthsText = (group) => `${group.seconds.map((seconds) => fixed(seconds)).join(" to ")} s`;

// `name` is the kind, the model's number and any detail, as in "length.0.2".
function filterOf(name) {
  const [kind, ...numbers] = name.split(".");
  const [error, [number, detail]] = [ERRORS.get(kind), numbers.map(Number)];
  const title = content.models[number] && error?.title(content.models[number], detail);
  if (!title) return null;
  const whose = content.models[1] ? ` in ${content.models[number].name}` : "";
  return { title: title + whose, count: (video) => error.count(video, video.models[number], detail) ?? 0 };
}
