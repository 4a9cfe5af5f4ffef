// The list's columns. `key` names one in the address, and `of` gives the value to sort by.
function scoreColumn(name, number) {
  const [label, model] = [content.labels[name], content.models[number].name];
  const heading = content.models[1] ? { label: model, detail: label } : { label };
  return { key: `${name}.${number}`, ...heading, of: (video) => video.models[number].scores[name] };
}

function differenceColumn(number) {
  const [first, other] = [0, number].map((each) => scoreColumn(content.rank_by, each));
  return {
    key: `difference.${number}`, label: "difference", detail: content.models[2] && other.label, title: `${other.label} less ${first.label}`,
    of: (video) => (first.of(video) == null ? null : other.of(video) - first.of(video)),
    shown: (value) => (value >= 0.05 ? "+" : "") + fixed(value),
  };
}

const places = new Map(content.videos.map((video, index) => [video, index + 1]));
const hasConfidences = content.videos.some((video) => video.confidence != null);

// The second is the one that the list is sorted by at first.
function columnsFor(filter) {
  const numbers = [...content.models.keys()];
  const own = content.signature
    ? [
      ...numbers.map((number) => scoreColumn(content.rank_by, number)),
      ...numbers.slice(1).map(differenceColumn),
      ...(numbers[1] || !content.is_english ? [] : ["meteor", "f1"].map((name) => scoreColumn(name, 0))),
    ]
    : [
      { key: "order", label: "order", of: (video) => places.get(video), shown: counted },
      hasConfidences && { key: "confidence", label: "boundary strength", title: "The mean score of its events' spans. It does not say whether a sentence is true", of: (video) => video.confidence },
    ];
  return [
    { key: "video", label: "video", of: (video) => video.id },
    ...own,
    filter && { key: "count", label: "count", title: filter.title, of: filter.count, shown: counted },
    view.correct ? { key: "labels", label: "labels", of: statusOf, shown: String } : { key: "length", label: "length", of: (video) => video.duration, shown: clock },
  ].filter(Boolean);
}
