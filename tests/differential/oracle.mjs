// Reads {contexts, expressions, workflows} and prints what GitHub's own packages make of each.
import { Evaluator, Lexer, Parser, data } from "@actions/expressions";
import { NoOperationTraceWriter, convertWorkflowTemplate, parseWorkflow } from "@actions/workflow-parser";
import { readFileSync, writeFileSync } from "node:fs";

const request = JSON.parse(readFileSync(0, "utf8"));
const contexts = JSON.parse(JSON.stringify(request.contexts), data.reviver);

function plain(value) {
  if (value.kind === data.Kind.Null) return null;
  if (value.kind === data.Kind.Array) return value.values().map(plain);
  if (value.kind === data.Kind.Dictionary)
    return Object.fromEntries(value.pairs().map((pair) => [pair.key, plain(pair.value)]));
  if (value.kind === data.Kind.Number && !Number.isFinite(value.value)) return { number: `${value.value}` };
  return value.value;
}

function evaluate(text) {
  let tree;
  try {
    tree = new Parser(new Lexer(text).lex().tokens, Object.keys(request.contexts), []).parse();
  } catch {
    return ["refused"];
  }
  try {
    return ["value", plain(new Evaluator(tree, contexts).evaluate())];
  } catch {
    return ["failed"];
  }
}

async function errors(content) {
  const { context, value } = parseWorkflow({ name: "w.yml", content }, new NoOperationTraceWriter());
  if (value && context.errors.count === 0) await convertWorkflowTemplate(context, value);
  return context.errors.getErrors().map((error) => error.message);
}

Promise.all(request.workflows.map(errors)).then((workflows) =>
  writeFileSync(process.argv[2], JSON.stringify({ expressions: request.expressions.map(evaluate), workflows })),
);
