// The results of `node --test`, in the form of `jest --json`. Its JUnit reporter names no file.
"use strict";
const path = require("path");

module.exports = async function* (events) {
  const testResults = [];
  const titles = [];
  const errors = {};
  for await (const { type, data } of events) {
    if (type === "test:stderr") {
      const file = path.resolve(data.file);
      errors[file] = `${errors[file] || ""}${data.message}`.slice(-5000);
    }
    if (type === "test:start") titles.splice(data.nesting, Infinity, data.name);
    if (type !== "test:pass" && type !== "test:fail") continue;
    const { error, type: kind } = data.details;
    if (kind === "suite" && (!error || error.failureType === "subtestsFailed")) continue;
    const name = (data.file || "").replace(/^file:\/\//, "");
    const isSkipped = [data.skip, data.todo, data.expectFailure].some((mark) => mark || mark === "");
    if (error && (kind === "suite" || path.resolve(data.name) === name)) {
      testResults.push({ name, status: "failed", message: errors[name], assertionResults: [] });
      continue;
    }
    const result = {
      ancestorTitles: titles.slice(0, data.nesting),
      title: data.name,
      status: isSkipped ? "pending" : error ? "failed" : "passed",
      failureMessages: error ? [String(error.cause || error)] : [],
    };
    testResults.push({ name, assertionResults: [result] });
  }
  yield JSON.stringify({ testResults });
};
