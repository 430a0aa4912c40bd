// Leads through the rows: gives each to the question, and its answer to the sheet.

const { rows } = data;
const sheet = makeSheet(data, draw);
const question = makeQuestion(labels, answer);

let place = 0; // rows.length is the closing screen
const trail = []; // the places seen before this one
let changes = []; // each answer of this sitting: its place, and what it replaced

const answerAt = (at) => sheet.answers()[at];
const verdictAt = (at) => verdictOf(rows[at], answerAt(at));
const answered = () => sheet.answers().filter(Boolean).length;

// Drawing

function drawEnd() {
  const open = rows.length - answered();
  $("end-title").textContent = open ? `${count(open)} ${open === 1 ? "row has" : "rows have"} no answer` : "Every row is answered";
  $("open-rows").hidden = !open;
  drawTally(rows, sheet.answers());
}

function drawProgress() {
  const done = answered();
  $("answered").textContent = `${count(done)} of ${count(rows.length)} answered`;
  $("time-left").textContent = timeLeft(rows.length - done);
  $("save").classList.toggle("unsaved", !sheet.isSaved());
  marks.forEach((mark, at) => (mark.className = at === place ? "here" : verdictAt(at)));
}

function draw() {
  const ended = place === rows.length;
  $("end").hidden = !ended;
  $("back").disabled = !place && !trail.length;
  $("skip").disabled = ended;
  $("undo").disabled = !answerAt(place) && !changes.length;
  $("undo").lastChild.textContent = answerAt(place) ? "Clear" : "Undo";
  if (ended) drawEnd();
  drawProgress();
  question.show(rows[place], answerAt(place), `${count(place + 1)} of ${count(rows.length)}`);
}

// Moving and answering

function go(to) {
  if (to !== place) trail.push(place);
  place = to;
  draw();
}

function back() {
  place = trail.pop() ?? Math.max(0, place - 1);
  draw();
}

const skip = () => go(Math.min(place + 1, rows.length));

function nextOpen(from) {
  const at = sheet.answers().indexOf("", from);
  return at < 0 ? rows.length : at;
}

function record(at, cell) {
  sheet.set(at, cell);
  sayAnswer(rows[at], cell);
}

function answer(cell) {
  changes.push({ at: place, before: answerAt(place) });
  answerTimes.push(performance.now());
  record(place, cell);
  go(nextOpen(place + 1));
}

// Clears the answer on show. Where there is none, it undoes the latest and shows its row.
function takeBack(event) {
  if (question.dropDraft() || $("undo").disabled || !question.isMeant(event)) return;
  const { at, before } = answerAt(place) ? { at: place, before: "" } : changes.pop();
  if (!before) changes = changes.filter((change) => change.at !== at);
  record(at, before);
  go(at);
}

function save() {
  const name = $("save").dataset.file;
  sheet.save(name);
  say(`Saved ${name} with ${count(answered())} answers.`, "");
  drawProgress();
}

const finish = (event) => question.isMeant(event) && save();

function actionOf(event) {
  if (event.altKey || event.isComposing) return;
  if (event.ctrlKey || event.metaKey) {
    return { s: () => event.repeat || save(), z: !question.isSearching() && takeBack }[event.key.toLowerCase()];
  }
  if (question.isSearching()) return;
  return {
    ArrowLeft: back,
    ArrowRight: skip,
    Backspace: event.target !== $("search") && takeBack,
    Enter: place === rows.length && finish,
  }[event.key];
}

takeKeys(question, actionOf);

const marks = rows.map((_, at) => Object.assign(element("i", ""), { onclick: () => go(at) }));
for (const mark of marks) $("strip").append(mark);
$("back").onclick = back;
$("skip").onclick = skip;
$("undo").onclick = takeBack;
$("resume").onclick = (event) => question.isMeant(event) && go(nextOpen(0));
$("save").onclick = save;
$("finish").onclick = finish;

place = nextOpen(0);
draw();
