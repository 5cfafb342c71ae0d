import { writeFileSync } from 'node:fs';

/** Writes each test's outcome to the file in REPORT. Vitest's JSON omits unhandled errors. */
export default class Reporter {
  onTestRunEnd(modules, unhandledErrors) {
    const messages = (errors = []) => errors.map(({ message }) => message);
    const tests = modules.flatMap((module) =>
      [...module.children.allTests()].map((test) => ({
        name: `${module.relativeModuleId} > ${test.fullName}`,
        state: test.result().state,
        error: messages(test.result().errors)[0],
      })),
    );
    const suites = modules.flatMap((module) => [module, ...module.children.allSuites()]);
    const errors = messages([...suites.flatMap((suite) => suite.errors()), ...unhandledErrors]);
    writeFileSync(process.env.REPORT, JSON.stringify({ tests, errors }));
  }
}
