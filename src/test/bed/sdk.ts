// The types of our build, for code that meets it as a global in a page.
export type * from '../../../dist/src/index';
