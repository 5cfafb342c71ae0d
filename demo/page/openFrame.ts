import type { Build } from '../api';
import type * as Frame from './frame';

/** Loads a build into a new hidden frame, and returns the classes that run there. */
export async function openFrame(build: Build) {
  const frame = document.createElement('iframe');
  frame.hidden = true;
  frame.src = `${build}.html`;
  await new Promise((resolve) => (document.body.appendChild(frame).onload = resolve));
  return (frame.contentWindow as Window & { demo: typeof Frame }).demo;
}
