// What surrounds the question on either page: the pace, the tally, the last answer, and the keys.
const PACE_ANSWERS = 30;

const data = JSON.parse($("data").textContent);
const labels = makeLabels(data);
const answerTimes = [];

function verdictOf(row, cell) {
  if (!cell) return "open";
  return labels.confirms(row.label, cell) ? "right" : cell === labels.noClass ? "no-class" : "changed";
}

// From the median of the latest answers, which a pause does not move.
function timeLeft(open) {
  const times = answerTimes.slice(-PACE_ANSWERS);
  const gaps = times.slice(1).map((time, at) => time - times[at]).sort((a, b) => a - b);
  return open && gaps.length >= 5 ? `about ${count(Math.ceil((open * gaps[gaps.length >> 1]) / 60_000))} min left` : "";
}

function drawTally(rows, cells) {
  const total = (verdict) => rows.filter((row, at) => verdictOf(row, cells[at]) === verdict).length;
  const names = { right: "Right", changed: labels.words.changed, "no-class": labels.words.none, ...(total("open") && { open: "No answer" }) };
  const tile = ([verdict, name]) => element("div", verdict, element("dt", "", name), element("dd", "", count(total(verdict))));
  $("tally").replaceChildren(...Object.entries(names).map(tile));
}

function say(text, verdict) {
  Object.assign($("last"), { textContent: text, className: verdict });
}

function sayAnswer(row, cell) {
  const outcome = !cell ? "has no answer now" : cell === row.label ? "is right" : `→ ${labels.nameOf(cell)}`;
  say(`Row ${row.row}: ${labels.nameOf(row.label)} ${outcome}`, verdictOf(row, cell));
}

// `actionOf` gives what a key does on the page as a whole, or nothing to leave it to the question.
function takeKeys(question, actionOf) {
  addEventListener("keydown", (event) => {
    const pressesButton = event.target.tagName === "BUTTON" && ["Enter", " "].includes(event.key); // reached with Tab
    if (pressesButton) return event.repeat && event.preventDefault();
    const action = actionOf(event);
    if (!action) return question.onKey(event);
    event.preventDefault();
    action(event);
  });
}
