// Node loads this before each program under `devorch-results`. If that program is a test runner,
// it gets the options that make it write its results, in the form of `jest --json`.
"use strict";
const fs = require("fs");
const path = require("path");

const env = process.env;
const root = env.DEVORCH_ROOT;
const args = process.argv.slice(2);
const script = process.argv[1] || "";
const entry = fs.existsSync(script) ? fs.realpathSync(script) : script; // Yarn keeps it in a zip
const unique = `${process.pid}-${process.hrtime.bigint()}`;
const TAKES_A_VALUE = /^(-[cr]|--(config|project|root(Dir)?|env(ironment)?|maxWorkers|reporter))$/;

const report = () => path.join(env.DEVORCH_JUNIT_DIR, `${unique}.jest`);
const isPartial = Boolean(env.DEVORCH_TEST_FILES);
const isInside = (file, folder) => `${file}/`.startsWith(`${path.resolve(folder)}/`);
const chosenFiles = () =>
  env.DEVORCH_TEST_FILES.split(" ")
    .map((file) => path.join(root, file))
    .filter((file) => /\.[cm]?[jt]sx?$/.test(file) && isInside(file, "."));

// Jest and Vitest would run our files as well as the script's own, so then they get none.
function fileFilters(words, spell) {
  const isPath = (word, i) => !/^(-|\d+%?$)/.test(word) && !TAKES_A_VALUE.test(words[i - 1]);
  const namesFiles = words.some((word, i) => isPath(word, i) || /^--testPathPattern/.test(word));
  if (!isPartial || namesFiles) return [];
  const files = chosenFiles().map((file) => spell(path.relative(".", file)));
  const allowNone = words.includes("--passWithNoTests") ? [] : ["--passWithNoTests"];
  return [...(files.length ? files : ["no-changed-test-is-here"]), ...allowNone];
}

// Each run writes LCOV to a folder of its own. A threshold holds only in a full run that the
// script itself measures.
function coverageOptions(isOn, turnOn, writeTo, noThreshold) {
  if (!env.DEVORCH_MEASURE_COVERAGE || args.some((w) => /^--coverage[.A-Z]/.test(w))) return [];
  // A later step of the script may read the report where it usually is.
  if (isOn && /(--coverage|\bc8 ).*&&/.test(env.npm_lifecycle_script)) return [];
  const folder = path.join(env.DEVORCH_COVERAGE, unique, path.relative(root, "."));
  return [...(isOn ? [] : [turnOn]), ...writeTo(folder), ...(isOn && !isPartial ? [] : [noThreshold])];
}

function canImport(name) {
  try {
    return Boolean(require.resolve(`${name}/package.json`, { paths: [path.dirname(entry)] }));
  } catch {
    return false;
  }
}

// The script may name a file for the same results.
function copyResultsTo(option) {
  const index = args.findIndex((word) => option.test(word.split("=")[0]));
  if (index < 0) return;
  const file = path.resolve(args[index].split("=")[1] || args[index + 1]);
  process.on("exit", () => fs.existsSync(report()) && fs.cpSync(report(), file));
}

function without(option) {
  return args.filter((word, i) => !option.test(word.split("=")[0]) && !option.test(args[i - 1]));
}

function jest() {
  const coverage = coverageOptions(
    args.some((word) => /^--(coverage|collectCoverage)(=true)?$/.test(word)),
    "--coverage",
    (folder) => ["--coverageReporters=lcovonly", `--coverageDirectory=${folder}`],
    "--coverageThreshold={}",
  );
  copyResultsTo(/^--outputFile$/);
  const files = fileFilters(args, (file) => `/${file.replace(/[.+]/g, "\\$&")}$`);
  return [...files, "--json", `--outputFile=${report()}`, ...coverage, ...without(/^--outputFile$/)];
}

function vitest() {
  if (["bench", "list"].includes(args[0])) return args;
  const coverage = coverageOptions(
    args.some((word) => /^--coverage(=true)?$/.test(word)),
    "--coverage.enabled",
    (folder) => ["--coverage.reporter=lcovonly", `--coverage.reportsDirectory=${folder}`],
    "--coverage.thresholds=0",
  );
  // A bare --outputFile is for the script's own reporter, and cannot stand beside ours.
  const theirs = /--reporter[= ](json|junit|html|blob)\b/.exec(args.join(" "))?.[1] || "json";
  args.forEach((word, i) => (args[i] = word.replace(/^--outputFile(?==|$)/, `$&.${theirs}`)));
  copyResultsTo(/^--outputFile\.json$/);
  const own = without(/^--outputFile\.json$/);
  const command = own[0] === "run" ? own.splice(0, 1) : [];
  return [
    ...command,
    ...fileFilters(own, (file) => file),
    ...own,
    ...(own.some((word) => word.startsWith("--reporter")) ? [] : ["--reporter=default"]),
    "--reporter=json",
    `--outputFile.json=${report()}`,
    ...(canImport("@vitest/coverage-v8") || canImport("@vitest/coverage-istanbul") ? coverage : []),
  ];
}

function mocha() {
  env.DEVORCH_MOCHA = JSON.stringify({ entry, report: report(), files: isPartial && chosenFiles() });
  return ["--reporter", path.join(__dirname, "mocha_reporter.cjs"), ...without(/^(-R|--reporter)$/)];
}

function c8() {
  if (["report", "check-coverage"].includes(args[0])) return args;
  // Its raw data stays where `c8 report` looks for it.
  const data = args.some((word) => word.startsWith("--temp")) ? [] : ["--temp-directory=coverage/tmp"];
  const writeTo = (folder) => ["--reporter=lcovonly", `--reports-dir=${folder}`, ...data];
  const options = coverageOptions(true, "", writeTo, "--check-coverage=false");
  return options.length ? [...options, ...without(/^(-o|--reports?-dir)$/)] : args;
}

// Node has read its own options by now, so it is started again with more.
function nodeTest() {
  const count = (name) => process.execArgv.filter((word) => word.split("=")[0] === name).length;
  const options = [
    ...(count("--test-reporter") ? [] : ["--test-reporter=spec"]),
    ...(count("--test-reporter-destination") ? [] : ["--test-reporter-destination=stdout"]),
    `--test-reporter=${path.join(__dirname, "node_reporter.cjs")}`,
    `--test-reporter-destination=${report()}`,
  ];
  let paths = process.argv.slice(1);
  if (isPartial && paths.every((each) => fs.existsSync(each))) {
    const places = paths.length ? paths : ["."];
    paths = chosenFiles().filter((file) => places.some((place) => isInside(file, place)));
    if (!paths.length) process.exit(0);
  }
  const all = [...process.execArgv, ...options, ...paths];
  const ran = require("child_process").spawnSync(process.execPath, all, { stdio: "inherit" });
  process.exit(ran.status ?? 1);
}

const RUNNERS = [
  [/\/(jest(-cli)?\/bin\/jest|react-scripts\/scripts\/test)\.js$/, jest],
  [/\/vitest\/vitest\.mjs$/, vitest],
  [/\/mocha\/bin\/_?mocha(\.c?js)?$/, mocha],
];

// Tests get their usual environment, and a runner that one of them starts is no part of the suite.
function enterRunner() {
  env.DEVORCH_IN_A_RUNNER = "1";
  env.PATH = env.PATH.replace(`${env.DEVORCH_SHIMS}:`, "");
  env.NODE_OPTIONS = env.NODE_OPTIONS.replace(` --require "${env.DEVORCH_NODE_HOOK}"`, "");
  if (!env.NODE_OPTIONS) delete env.NODE_OPTIONS;
}

if (root && !env.DEVORCH_IN_A_RUNNER && require("worker_threads").isMainThread) {
  const runner = RUNNERS.find(([name]) => name.test(entry));
  if (process.execArgv.includes("--test")) {
    enterRunner();
    nodeTest();
  } else if (runner) {
    enterRunner();
    process.argv.splice(2, Infinity, ...runner[1]());
  } else if (/\/c8\/bin\/c8\.js$/.test(entry)) {
    process.argv.splice(2, Infinity, ...c8());
  } else if (/\/yarn[^/]*$/.test(entry)) {
    // Yarn puts this path first on its scripts' PATH, ahead of our own `node`.
    process.execPath = path.join(env.DEVORCH_SHIMS, "node");
  }
}
