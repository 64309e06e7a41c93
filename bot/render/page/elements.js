// Small pieces of the page. Text only ever enters as text nodes, never as markup.
"use strict";
const data = JSON.parse(document.getElementById("data").textContent);
const FIRST_PAGE = 10, NEXT_PAGE = 50, MOST_MARKS = 100;
// The words being searched for, in lower case, and a pattern that finds any of them.
let words = [], wordPattern = null;

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children.flat().filter(Boolean));
  return node;
}

const number = (count) => count.toLocaleString("en");
const plural = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

// The text as nodes, with the searched words marked.
function marked(text = "") {
  if (!wordPattern) return [text];
  const nodes = [];
  let end = 0;
  for (const hit of text.matchAll(wordPattern)) {
    nodes.push(text.slice(end, hit.index), element("mark", "", hit[0]));
    end = hit.index + hit[0].length;
    if (nodes.length >= 2 * MOST_MARKS) break;
  }
  return [...nodes, text.slice(end)];
}

function link(label, url) {
  return url ? Object.assign(element("a", "", label), { href: url, rel: "noreferrer" }) : label;
}

function command(text) {
  const copy = element("button", "copy", "Copy");
  return element("div", "command", element("pre", "", marked(text)), copy);
}

document.addEventListener("click", async ({ target }) => {
  if (!target.matches(".copy")) return;
  const source = target.previousElementSibling;
  getSelection().selectAllChildren(source);
  try {
    await navigator.clipboard.writeText(source.textContent);
    target.textContent = "Copied";
  } catch { // a page served over plain HTTP has no clipboard
    target.textContent = document.execCommand("copy") ? "Copied" : "Selected";
  }
  setTimeout(() => { target.textContent = "Copy"; }, 2000);
});

// A fold whose body is drawn when it is first opened.
function fold(className, heading, drawBody, open) {
  const node = element("details", className, element("summary", "", heading));
  const fill = () => {
    if (node.children.length === 1) node.append(element("div", "body", drawBody()));
  };
  node.firstChild.addEventListener("click", fill);
  node.addEventListener("toggle", fill);
  if (open) {
    node.open = true;
    fill();
  }
  return node;
}

// Draws the first entries into the container, and returns the button that draws more.
function paged(container, entries, draw, firstPage = FIRST_PAGE) {
  const more = element("button", "more");
  let drawn = 0;
  const drawMore = (count) => {
    const nodes = entries.slice(drawn, drawn + count).map((one, index) => draw(one, drawn + index));
    container.append(...nodes);
    drawn += nodes.length;
    more.hidden = drawn >= entries.length;
    more.textContent = `Show more (${number(entries.length - drawn)} left)`;
    return nodes[0];
  };
  more.addEventListener("click", () => {
    drawMore(NEXT_PAGE).querySelector("summary, button")?.focus();
  });
  drawMore(firstPage);
  return more;
}
