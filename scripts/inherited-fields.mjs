/** The fields of package.json that are always the same as upstream's. */
export const INHERITED_FIELDS = [
  'type',
  'main',
  'unpkg',
  'module',
  'types',
  'exports',
  'typesVersions',
  'sideEffects',
  'dependencies',
  'peerDependencies',
];
