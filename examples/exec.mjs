// Runs a command through `palisade exec`: node exec.mjs 'npm test'
import { execFile } from "node:child_process";
import process from "node:process";
import { promisify } from "node:util";

/**
 * @typedef {{ command: string, cwd: string, timeoutMs: number, safety: { allowCommands: boolean }, capabilityAudit?: boolean }} Request
 * @typedef {{ status: string, stdout: string, stderr: string, error: string | null }} Result
 */

/**
 * A refusal is a result too. This rejects only if Palisade itself cannot run.
 * @param {Request} request
 * @returns {Promise<Result>}
 */
async function runConfiguredCommand(request) {
  const answer = promisify(execFile)("palisade", ["exec"], { maxBuffer: Infinity });
  // If the write fails, `answer` rejects with the cause.
  answer.child.stdin?.on("error", () => {}).end(JSON.stringify(request));
  return JSON.parse((await answer).stdout);
}

const result = await runConfiguredCommand({
  command: process.argv[2] ?? "",
  cwd: process.cwd(),
  timeoutMs: 120_000,
  safety: { allowCommands: true },
  capabilityAudit: false,
});
process.stdout.write(`${result.stdout}status: ${result.status}\n`);
process.stderr.write(result.error ?? result.stderr);
process.exitCode = result.status === "passed" ? 0 : 1;
