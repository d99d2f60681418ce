// Lists, filters and opens the items. Outside text only ever becomes text nodes.
"use strict";

const PAGE = 30;
const LONG_TEXT = 1500;
const NOT_PASSED = "not passed";
// Control characters, and the marks that reorder text unseen.
const UNSAFE = /[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;
const byId = (id) => document.getElementById(id);
const form = byId("filters");
const dialog = byId("item");
const controls = [...form.querySelectorAll("[name]")];
const blocks = new Map();
let index; // the suites, and a row for each item
let listed = []; // the rows that pass the filters, in order
let opened = null;

function element(name, classes, ...children) {
  const made = document.createElement(name);
  if (classes) made.className = classes;
  const shown = children.flat().filter(Boolean);
  made.append(...shown.map((child) => (typeof child === "string" ? child.replace(UNSAFE, "\ufffd") : child)));
  return made;
}

const spans = (line) => line.map(([text, style]) => element("span", style, text));

function unpack(name) {
  if (!blocks.has(name)) {
    const binary = atob(byId(`data-${name}`).textContent);
    const bytes = new Uint8Array(binary.length);
    for (let at = 0; at < bytes.length; at++) bytes[at] = binary.charCodeAt(at);
    blocks.set(name, new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("deflate"))).json());
  }
  return blocks.get(name);
}

// The list

function fillFilters() {
  const present = (read) => new Set(index.rows.flatMap(read));
  const fill = (name, first, options, least = 1) => {
    const select = form.elements[name];
    select.add(new Option(first, ""));
    for (const [text, value] of options) select.add(new Option(text, value ?? text));
    select.parentElement.hidden = options.length < least;
  };
  const plain = (values) => [...values].map((value) => [value]);
  const changes = present((row) => row.change);
  const scorers = [...new Set(index.suites.flatMap((suite) => suite.scorers))];
  fill("status", "Any", plain([NOT_PASSED, ...Object.keys(index.statuses)]));
  fill("suite", "All", plain(index.suites.map((suite) => suite.name)), 2);
  fill("group", "All", plain([...present((row) => row.groups)].sort()));
  fill("change", "Any", plain(Object.keys(index.changes).filter((kind) => changes.has(kind))));
  fill("sort", "Worst first", [
    ["As in the suite", "suite"],
    ["Slowest first", "time"],
    ...(index.rows.some((row) => row.cost) ? [["Costliest first", "cost"]] : []),
    ...scorers.flatMap((id) => [[`Lowest ${id}`, `low ${id}`], [`Highest ${id}`, `high ${id}`]]),
  ]);
}

// Returns a function that gives a row's rank in an order. The lowest comes first.
function ranking(order) {
  if (order === "suite") return (row) => row.number;
  if (order === "time" || order === "cost") return (row) => -row[order];
  if (!order) return (row) => ["failed", "error", "low", "passed"].indexOf(row.status);
  const sign = order.startsWith("low ") ? 1 : -1;
  const columns = index.suites.map((suite) => suite.scorers.indexOf(order.slice(order.indexOf(" ") + 1)));
  return (row) => sign * (row.scores[columns[row.suite]] ?? sign * Number.MAX_VALUE);
}

let lowerCaseTexts;

async function applyFilters() {
  if (form.elements.text.value) {
    lowerCaseTexts ??= (await unpack("texts")).map((text) => text.toLowerCase());
  }
  const { text, status, suite, group, change, sort } = Object.fromEntries(new FormData(form));
  const words = text.toLowerCase().split(/\s+/).filter(Boolean);
  const rank = ranking(sort);
  listed = index.rows.filter(
    (row) =>
      (!status || (status === NOT_PASSED ? row.status !== "passed" : row.status === status)) &&
      (!suite || index.suites[row.suite].name === suite) &&
      (!group || row.groups.includes(group)) &&
      (!change || row.change === change) &&
      words.every((word) => lowerCaseTexts[row.number].includes(word)),
  );
  listed.sort((one, other) => rank(one) - rank(other));
  byId("count").textContent = `${listed.length.toLocaleString("en")} of ${index.rows.length.toLocaleString("en")}`;
  byId("rows").replaceChildren(listed.length ? "" : element("p", "dim", "No item matches."));
  showMore();
}

function showMore() {
  const start = byId("rows").querySelectorAll(".row").length;
  const added = listed.slice(start, start + PAGE).map(rowElement);
  byId("rows").append(...added);
  byId("more").hidden = start + PAGE >= listed.length;
  return added[0];
}

function statusBadge(row) {
  const [glyph, style] = index.statuses[row.status];
  return element("span", `badge ${style}`, `${glyph} ${row.status}`);
}

function rowElement(row) {
  const suite = index.suites[row.suite];
  const change = index.changes[row.change];
  const scores = row.cells.map(
    (cell, at) => cell && element("span", "chip", element("span", "dim", suite.scorers[at]), spans(cell)),
  );
  const title = element(
    "span",
    "title",
    statusBadge(row),
    element("b", "", row.name),
    index.suites.length > 1 && element("span", "small dim", suite.name),
    change && element("span", `small ${change[1]}`, `${change[0]} ${row.change}`),
  );
  const texts = element("span", "texts", element("span", "", row.input), element("span", "dim", row.output));
  row.button = element("button", "row", title, texts, element("span", "chips", scores));
  row.button.onclick = () => openItem(row);
  return row.button;
}

// One item

function textElement(text, style) {
  const box = element("div", `text ${style}${/^[[{]\n|\n {2}/.test(text) ? " code" : ""}`);
  if (text.length <= LONG_TEXT) return fillText(box, text);
  const more = element("button", "rest", `Show all ${text.length.toLocaleString("en")} characters`);
  more.onclick = () => {
    fillText(box, text).tabIndex = -1;
    box.focus({ preventScroll: true });
  };
  fillText(box, `${text.slice(0, LONG_TEXT)}…`).append(more);
  return box;
}

function fillText(box, text) {
  box.replaceChildren(element("span", text ? "" : "dim", text || "(empty)"));
  return box;
}

function valueElement(field) {
  if (field.line) return element("div", "text", spans(field.line));
  if (!field.images) return textElement(field.text, field.style);
  const image = (digest) => Object.assign(new Image(), { src: byId(`image-${digest}`).textContent, alt: field.label });
  return element("div", "images", field.images.map(image));
}

function nodeElement(packed) {
  const node = Array.isArray(packed) ? { label: packed[0], text: packed[1], style: packed[2] } : packed;
  if (!node.head) {
    return element("div", "field", element("div", "label", node.label.trim()), valueElement(node));
  }
  if (!node.children.length) return element("div", "head", spans(node.head));
  const summary = element("summary", "head", spans(node.head), element("span", "gist", spans(node.summary)));
  const section = element("details", "", summary, element("div", "children", node.children.map(nodeElement)));
  section.open = node.open;
  return section;
}

async function openItem(row) {
  opened = row;
  const traces = await unpack(`traces-${Math.floor(row.number / index.tracesPerBlock)}`);
  if (opened !== row) return;
  const at = listed.indexOf(row);
  byId("item-name").replaceChildren(statusBadge(row), element("span", "", ` ${row.name}`));
  const place = at < 0 ? "" : ` · ${(at + 1).toLocaleString("en")} of ${listed.length.toLocaleString("en")}`;
  byId("item-facts").textContent = index.suites[row.suite].name + place;
  byId("trace").replaceChildren(...traces[row.number % index.tracesPerBlock].map(nodeElement));
  if (!dialog.open) dialog.showModal();
  byId("trace").scrollTop = 0;
  if (!dialog.contains(document.activeElement)) byId("trace").focus();
  writeAddress();
}

function step(by) {
  const row = listed[listed.indexOf(opened) + by];
  if (row) openItem(row);
}

// The address holds the filters and the open item, so that a link can lead to them.

function writeAddress() {
  const query = new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
  if (opened) query.set("item", opened.key);
  history.replaceState(null, "", `#items?${query}`);
}

async function readAddress() {
  if (!location.hash.startsWith("#items?")) return;
  const query = new URLSearchParams(location.hash.slice("#items?".length));
  for (const control of controls) control.value = query.get(control.name) ?? "";
  for (const select of form.querySelectorAll("select")) select.selectedIndex = Math.max(select.selectedIndex, 0);
  await applyFilters();
  const row = index.rows.find((row) => row.key === query.get("item"));
  if (row) return openItem(row);
  dialog.close();
  byId("items").scrollIntoView();
  byId("rows").querySelector(".row")?.focus({ preventScroll: true });
}

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, select")) return;
  const across = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  const neighbour = { ArrowUp: "previousElementSibling", ArrowDown: "nextElementSibling" }[event.key];
  if (dialog.open && across) step(across);
  else if (!dialog.open && event.key === "/") form.elements.text.focus();
  else if (neighbour && event.target.matches(".row")) (event.target[neighbour] ?? byId("more")).focus();
  else return;
  event.preventDefault();
}

async function start() {
  byId("theme").hidden = false;
  byId("theme").onclick = () => {
    const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    const root = document.documentElement.dataset;
    root.theme = (root.theme ?? system) === "dark" ? "light" : "dark";
  };
  index = await unpack("index");
  index.rows.forEach((row, number) => (row.number = number));
  fillFilters();
  byId("no-script").remove();
  form.hidden = false;
  form.onsubmit = (event) => event.preventDefault();
  form.oninput = () => applyFilters().then(writeAddress);
  byId("clear").onclick = () => {
    form.reset();
    form.oninput();
  };
  byId("more").onclick = () => showMore().focus();
  byId("previous").onclick = () => step(-1);
  byId("next").onclick = () => step(1);
  byId("close").onclick = () => dialog.close();
  byId("unfold").onclick = () => dialog.querySelectorAll("details").forEach((section) => (section.open = true));
  dialog.onclick = (event) => event.target === dialog && dialog.close();
  dialog.onclose = () => {
    if (document.activeElement.matches(".row")) opened?.button?.focus();
    opened = null;
    writeAddress();
  };
  // A link to the address that is already shown changes no hash.
  addEventListener("click", (event) => event.target.closest("a")?.hash === location.hash && readAddress());
  addEventListener("hashchange", readAddress);
  addEventListener("keydown", onKey);
  await applyFilters();
  await readAddress();
}

start();
