// Mocha's spec reporter, which also leaves its counts in the file named by the option `tally`.
const { writeFileSync } = require('node:fs');
const { reporters } = require('mocha');

module.exports = class TallyReporter extends reporters.Spec {
  constructor(runner, options) {
    super(runner, options);
    runner.once('end', () => {
      writeFileSync(options.reporterOption.tally, JSON.stringify(runner.stats));
    });
  }
};
