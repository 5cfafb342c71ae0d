/** The fields of package.json that are always the same as upstream's, but for our additions. */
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

const ADDITIONS = {
  exports: {
    './agent': {
      import: { types: './dist/agent.d.mts', default: './dist/agent.mjs' },
      require: { types: './dist/agent.d.cts', default: './dist/agent.cjs' },
    },
  },
  peerDependencies: { '@livekit/rtc-node': '^0.13.34 || ^1.0.0' },
};

/** What one of those fields must be, given upstream's manifest. */
export const inherit = (upstream, field) =>
  field in ADDITIONS ? { ...upstream[field], ...ADDITIONS[field] } : upstream[field];
