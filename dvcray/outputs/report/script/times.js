// Reads a time as people type it: 185.5, 185,5, 3:05.5, 00:03:05,500 or 3m 5.5s.
const DECIMAL = String.raw`\d+\.?\d*|\.\d+`;
const CLOCK_TIME = /^(?:(\d+):(?=[0-5]?\d:))?(\d+):([0-5]?\d(?:\.\d*)?)$/;
const TIME_WITH_UNITS = new RegExp(`^(?:(${DECIMAL}) ?(?:h|hrs?|hours?) ?)?(?:(${DECIMAL}) ?(?:m|mins?|minutes?) ?)?(?:(${DECIMAL}) ?(?:s|secs?|seconds?)?)?$`);

// Gives undefined for anything else, and for 1,500, whose comma may mark thousands.
function parseTime(typed) {
  const text = typed.normalize("NFKC").toLowerCase().trim().replace(/\s*:\s*/g, ":");
  if (!text || /^[1-9]\d{0,2},\d{3}(?!\d)/.test(text)) return;
  const match = [CLOCK_TIME, TIME_WITH_UNITS].map((form) => form.exec(text.replace(",", "."))).find(Boolean);
  return match?.slice(1).reduce((seconds, part) => 60 * seconds + Number(part ?? 0), 0);
}
