// Our build's types, for code that meets it as a global in a page. Use `import type`.
export * from '../../../dist/src/index';
