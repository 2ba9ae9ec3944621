// Mocha's usual output, and its results in the form of `jest --json`. Mocha takes one reporter.
"use strict";
const fs = require("fs");

const { entry, report, files } = JSON.parse(process.env.DEVORCH_MOCHA);
const loaded = require("module").createRequire(entry)("..");
const { Spec } = (loaded.default || loaded).reporters;

module.exports = class extends Spec {
  constructor(runner, options) {
    super(runner, options);
    if (files) {
      for (const kind of ["suites", "tests"]) {
        runner.suite[kind] = runner.suite[kind].filter((each) => files.includes(each.file));
      }
    }
    const testResults = [];
    const record = (status) => (test, error) => {
      const name = test.file || "";
      const message = error && `${error.name}: ${error.message}`;
      if (test.type === "hook") {
        testResults.push({ name, status, message, assertionResults: [] });
        return;
      }
      const titles = test.titlePath();
      const result = {
        ancestorTitles: titles.slice(0, -1),
        title: titles[titles.length - 1],
        status,
        invocations: 1 + (test.currentRetry ? test.currentRetry() : 0),
        failureMessages: error ? [message] : [],
      };
      testResults.push({ name, assertionResults: [result] });
    };
    runner.on("pass", record("passed"));
    runner.on("fail", record("failed"));
    runner.on("pending", record("pending"));
    runner.once("end", () => fs.writeFileSync(report, JSON.stringify({ testResults })));
  }
};
