// Leads through the questions of a running command, which holds all the answers: "" is a pass, and null is open.
const RETRY_MS = 1000;
const GONE = "spr fix is not running, or cannot be reached. Your earlier answers are kept: run it again to resume.";

const question = makeQuestion(labels, answer);
const rows = [];
let state = { version: -1, answers: [], total: Infinity };
let visited; // the place that the user went back to; otherwise the page is at the first open question
let drawn; // what the question shows, since drawing it anew would clear a search
let sending = false;
let changes = []; // each answer from this tab: its place, and what it replaced

const firstOpen = () => (state.answers.includes(null) ? state.answers.indexOf(null) : rows.length);
const place = () => Math.min(visited ?? Infinity, firstOpen());
const isDone = (at) => typeof state.answers[at] === "string";
const isConfirming = () => !state.stopped && place() >= state.total;
const rowOnShow = () => (state.stopped ? undefined : rows[place()]);

// Drawing

function markOf(at) {
  if (at === place() && !state.stopped) return "here";
  return state.answers[at] === "" ? "skipped" : state.answers[at] ? verdictOf(rows[at], state.answers[at]) : "unreached";
}

function drawProgress() {
  const skipped = state.answers.filter((cell) => cell === "").length;
  const answered = state.answers.filter(Boolean).length;
  $("answered").textContent = `${count(answered)} of ${count(state.total)} answered${skipped ? `, ${count(skipped)}\u00a0skipped` : ""}`;
  $("time-left").textContent = state.stopped ? "" : timeLeft(state.total - answered - skipped);
  const marks = $("strip").children;
  while (marks.length > state.total) $("strip").lastChild.remove();
  for (let at = marks.length; at < state.total; at++) $("strip").append(Object.assign(element("i", ""), { onclick: () => go(at) }));
  [...marks].forEach((mark, at) => (mark.className = markOf(at)));
}

function drawStage(row) {
  const [name, text] = row?.proves
    ? ["Random sample.", " These answers prove the result. A skipped row counts as wrong."]
    : ["Teaching.", " Each answer corrects the rows like this one. A random sample follows."];
  $("stage").replaceChildren(...(row ? [element("b", "", name), text] : []));
}

function drawResult({ headline, details, warnings, failed }) {
  $("result").classList.toggle("failed", failed);
  $("headline").textContent = headline;
  $("details").replaceChildren(...details.flatMap(([name, text]) => [element("dt", "", name), element("dd", "", text)]));
  $("warnings").replaceChildren(...warnings.map((text) => element("p", "caution", text)));
  complain("");
}

function draw() {
  const [at, row] = [place(), rowOnShow()];
  $("end").hidden = !isConfirming();
  $("result").hidden = !state.ending;
  $("waiting").hidden = Boolean(row || isConfirming() || state.ending);
  $("waiting").textContent = state.stopped ? "Working out every row's label…" : "Choosing the next rows…";
  $("stop").hidden = document.querySelector("footer").hidden = state.stopped;
  $("back").disabled = !at;
  $("skip").disabled = !row;
  $("undo").disabled = !at && !isDone(at) && !changes.length;
  $("undo").lastChild.textContent = isDone(at) ? "Clear" : "Undo";
  $("end-title").textContent = "That was the last question";
  if (isConfirming()) drawTally(rows, state.answers);
  if (state.ending) drawResult(state.ending);
  drawProgress();
  const showing = JSON.stringify([at, Boolean(row), state.answers[at] ?? null]);
  if (showing === drawn) return;
  drawn = showing;
  drawStage(row);
  question.show(row, state.answers[at] ?? "", `${count(at + 1)} of ${count(state.total)}`);
}

function complain(text) {
  Object.assign($("problem"), { textContent: text, hidden: !text });
}

// Talking to the command

// Takes in the reply, unless a later one has overtaken it, and gives the problem if there was one.
async function post(action, fields) {
  const known = rows.length;
  try {
    // Under "no-referrer", some browsers withhold the origin too.
    const response = await fetch(action, { method: "POST", body: JSON.stringify({ known, ...fields }), referrerPolicy: "strict-origin" });
    const reply = await response.json();
    rows.splice(known, reply.rows.length, ...reply.rows);
    if (reply.version > state.version) state = reply;
    return reply.problem;
  } catch {
    return GONE;
  }
}

async function listen() {
  while (!state.ending) {
    const problem = await post("state", { after: state.version });
    if (problem || $("problem").textContent === GONE) complain(problem ?? "");
    if (problem) await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    else if (!sending) draw();
  }
  draw();
}

// The page stays as it is until the command has done this, and then `done` is called.
async function send(action, fields, done) {
  if (sending) return;
  sending = true;
  const problem = await post(action, fields);
  sending = false;
  complain(problem && action === "answer" ? `That answer was not saved. ${problem}` : (problem ?? ""));
  if (!problem) done?.();
  draw();
}

// Moving and answering

function go(to) {
  if (sending || to < 0 || to > firstOpen()) return;
  visited = to < firstOpen() ? to : undefined;
  draw();
}

function record(at, cell, done) {
  send("answer", { at, answer: cell }, () => {
    sayAnswer(rows[at], cell);
    done();
  });
}

function answer(cell) {
  const change = { at: place(), before: state.answers[place()] };
  record(change.at, cell, () => {
    answerTimes.push(performance.now());
    changes.push(change);
    visited = undefined;
  });
}

// Past a row that is done with, it only moves on.
function skip(event) {
  if (place() < firstOpen()) go(place() + 1);
  else if (rowOnShow() && question.isMeant(event)) answer("");
}

// Clears the answer on show. Where there is none, it undoes the latest, or after a reload reopens the question before.
function takeBack(event) {
  if (question.dropDraft() || $("undo").disabled || !question.isMeant(event)) return;
  const latest = changes.at(-1) ?? { at: place() - 1, before: null };
  const { at, before } = isDone(place()) ? { at: place(), before: null } : latest;
  record(at, before, () => {
    changes = changes.filter((change) => (before === null ? change.at !== at : change !== latest));
    visited = before === null ? undefined : at;
  });
}

const back = () => go(place() - 1);
const stop = () => send("stop", {});
const finish = (event) => question.isMeant(event) && stop();

function actionOf(event) {
  if (state.stopped || event.altKey || event.isComposing || question.isSearching()) return;
  if (event.ctrlKey || event.metaKey) return event.key.toLowerCase() === "z" && takeBack;
  return {
    ArrowLeft: back,
    ArrowRight: skip,
    Backspace: event.target !== $("search") && takeBack,
    Enter: isConfirming() && finish,
  }[event.key];
}

takeKeys(question, actionOf);
$("back").onclick = back;
$("skip").onclick = skip;
$("undo").onclick = takeBack;
$("stop").onclick = stop;
$("finish").onclick = finish;

question.show();
listen();
