// Runs in a page, and returns what is wrong with its layout and colours, a line each.
() => {
  const faults = [];
  const root = document.documentElement;
  if (root.scrollWidth > root.clientWidth) faults.push(`overflow: the page is ${root.scrollWidth} wide`);

  // The contrast of WCAG 2.
  const luminance = (colour) => {
    const [r, g, b] = colour.match(/[\d.]+/g).map((part) => ((part / 255 + 0.055) / 1.055) ** 2.4);
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const paper = luminance(getComputedStyle(document.body).backgroundColor);
  if (matchMedia("(prefers-color-scheme: dark)").matches !== paper < 0.5) faults.push("colour: the wrong scheme");

  const lines = [];
  const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  while (walker.nextNode()) {
    const node = walker.currentNode;
    const element = node.parentElement;
    const folded = element.closest("details:not([open])") && !element.closest("summary");
    const text = node.data.trim().slice(0, 40);
    if (!text || folded || element.tagName === "title" || !element.checkVisibility()) continue;

    const style = getComputedStyle(element);
    const ink = luminance(element instanceof SVGElement ? style.fill : style.color);
    if (Math.max(ink / paper, paper / ink) < 4.5) faults.push(`colour: ${text}`);
    if (parseFloat(style.fontSize) < 11) faults.push(`small: ${text}`);

    // A wide table scrolls by itself, so its text need only stay in its cell.
    const cell = element.closest("td, th");
    const frame = (cell ?? element.closest("figure, main")).getBoundingClientRect();
    const range = document.createRange();
    range.selectNodeContents(node);
    for (const box of range.getClientRects()) {
      if (box.left < frame.left - 1 || box.right > frame.right + 1) faults.push(`clipped: ${text}`);
      if (!cell) lines.push({ box, node, text });
    }
  }

  lines.sort((a, b) => a.box.top - b.box.top);
  lines.forEach((a, i) => {
    for (let j = i + 1; j < lines.length && lines[j].box.top < a.box.bottom - 2; ++j) {
      const b = lines[j];
      if (a.node !== b.node && a.box.left < b.box.right && b.box.left < a.box.right)
        faults.push(`overlap: ${a.text} and ${b.text}`);
    }
  });
  return faults;
}
