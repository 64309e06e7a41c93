"use strict";
const search = document.getElementById("search");
const matches = document.getElementById("matches");
const items = [...document.querySelectorAll(".item")];
let texts;

function filter() {
  texts ??= items.map((item) => {
    const cause = item.closest("article")?.querySelectorAll(":scope > h3, :scope > .suspect") ?? [];
    return [item, ...cause].map((node) => node.textContent).join(" ").toLowerCase();
  });
  const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
  items.forEach((item, index) => {
    item.hidden = !words.every((word) => texts[index].includes(word));
  });
  for (const group of document.querySelectorAll(".group")) {
    group.hidden = !group.querySelector(".item:not([hidden])");
    if (group.matches(".more")) group.open = words.length > 0;
  }
  const found = items.filter((item) => !item.hidden).length;
  matches.value = words.length ? `${found.toLocaleString("en")} found` : "";
}

search?.addEventListener("input", filter);
document.getElementById("matrix")?.addEventListener("click", (event) => {
  if (!event.target.dataset.search) return;
  search.value = event.target.dataset.search;
  filter();
  scrollTo(0, 0);
});
