import { writeFileSync } from 'node:fs';

/** Writes each test's outcome to the file in REPORT. An unhandled error fails the test it came in. */
export default class Reporter {
  onTestRunEnd(modules, unhandledErrors) {
    const strays = new Set(unhandledErrors);
    const outcome = (test) => {
      const unhandled = unhandledErrors.filter(
        (error) =>
          error.VITEST_TEST_PATH === test.module.moduleId && error.VITEST_TEST_NAME === test.name,
      );
      unhandled.forEach((error) => strays.delete(error));
      const { state, errors = [] } = test.result();
      return {
        name: `${test.module.relativeModuleId} > ${test.fullName}`,
        state: unhandled.length > 0 ? 'failed' : state,
        error: [...errors, ...unhandled][0]?.message,
      };
    };
    const tests = modules.flatMap((module) => [...module.children.allTests()].map(outcome));
    const suites = modules.flatMap((module) => [module, ...module.children.allSuites()]);
    const errors = [...suites.flatMap((suite) => suite.errors()), ...strays];
    const report = { tests, errors: errors.map(({ message }) => message) };
    writeFileSync(process.env.REPORT, JSON.stringify(report));
  }
}
