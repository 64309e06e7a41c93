// Filters every list by the words in the search box, and keeps them in the address.
const search = document.getElementById("search");
const lowered = (...texts) => texts.filter(Boolean).join("\n").toLowerCase();

for (const group of data.lists.flatMap((list) => list.groups)) {
  const suspects = (group.suspects ?? []).map((one) => lowered(one.commit, one.subject, one.why));
  group.searched = lowered(group.title, ...suspects);
  for (const item of group.items) item.searched = lowered(item.name, item.jobs, item.says, item.text);
}

function hitsIn(list) {
  return list.groups.flatMap((group) => {
    const open = words.filter((word) => !group.searched.includes(word));
    const items = group.items.filter((item) => open.every((word) => item.searched.includes(word)));
    return items.length ? [{ group, items }] : [];
  });
}

function draw() {
  words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
  const literal = words.map((word) => word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"));
  wordPattern = words.length ? new RegExp(literal.join("|"), "gi") : null;
  const lists = data.lists.map((list) => [list, hitsIn(list)]).filter(([, hits]) => hits.length);
  const rows = data.grid.rows.filter((row) => words.every((word) => lowered(row.operator).includes(word)));
  const drawn = (blocks) => lists.filter(([list]) => !!list.blocks === blocks).map((one) => drawList(...one));
  document.getElementById("blocking").replaceChildren(...drawn(true));
  document.getElementById("others").replaceChildren(...drawn(false), ...(rows.length ? [drawGrid(rows)] : []));
  const found = lists.reduce((sum, [, hits]) => sum + sizeOf(hits), rows.length);
  document.getElementById("matches").value = words.length ? `${number(found)} found` : "";
  document.body.classList.toggle("searching", words.length > 0);
}

function restore() {
  search.value = new URLSearchParams(location.hash.slice(1)).get("q") ?? "";
  draw();
}

search.addEventListener("input", () => {
  draw();
  history.replaceState(null, "", `#${new URLSearchParams({ q: search.value })}`);
});
addEventListener("hashchange", restore);
search.parentElement.hidden = !data.lists.length && !data.grid.rows.length;
restore();
