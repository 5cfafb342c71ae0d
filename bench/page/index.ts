// Bundled, and loaded into each page as the global `bench`.
export { completion } from './completion';
export * from './conversation';
export * from './files';
export * from './messages';
export * from './visits';
