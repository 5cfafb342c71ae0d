export function find<T extends HTMLElement>(selector: string, within: ParentNode = document) {
  const element = within.querySelector<T>(selector);
  if (!element) throw new Error(`The page has no ${selector}`);
  return element;
}

/** Leaves unchanged text alone, so that it can be selected and is not announced again. */
export function setText(element: HTMLElement, value: string | number) {
  const text = typeof value === 'number' ? value.toLocaleString('en') : value;
  if (element.textContent !== text) element.textContent = text;
}
