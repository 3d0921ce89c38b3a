// The load generator: a job's name as the argument, its input on stdin, its result on stdout.
import { json } from "node:stream/consumers";
import { jobs, type Jobs } from "./jobs.ts";

const result = await jobs[process.argv[2] as keyof Jobs]((await json(process.stdin)) as never);
process.stdout.write(JSON.stringify(result ?? null), () => process.exit(0));
