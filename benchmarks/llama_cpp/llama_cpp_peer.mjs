// node llama_cpp_peer.mjs FOLDER MODEL.gguf: llama.cpp's side of the decoding rows, from the
// node-llama-cpp that is installed in FOLDER. It prints the nanoseconds for a token as JSON.
import path from "node:path";
import { pathToFileURL } from "node:url";

const PROMPT_LENGTH = 128;
const DECODED_COUNT = 64;

const [folder, modelPath] = process.argv.slice(2);
const threads = Number(process.env.OMP_NUM_THREADS);
const entry = path.resolve(folder, "node_modules", "node-llama-cpp", "dist", "index.js");
const { getLlama } = await import(pathToFileURL(entry));

async function timeText(sequence) {
  await sequence.clearHistory();
  const prompt = Array.from({ length: PROMPT_LENGTH }, (_, token) => token);
  const start = process.hrtime.bigint();
  const tokens = sequence.evaluate(prompt, { yieldEogToken: true, temperature: 0 });
  await tokens.next();
  const middle = process.hrtime.bigint();
  for (let i = 0; i < DECODED_COUNT; ++i) {
    if ((await tokens.next()).done) throw new Error("llama.cpp stopped early");
  }
  const end = process.hrtime.bigint();
  await tokens.return();
  return {
    prompt: Number(middle - start) / PROMPT_LENGTH,
    decode: Number(end - middle) / DECODED_COUNT,
  };
}

// It is to use the binary that is installed, and neither fetch nor build another.
const library = await getLlama({
  build: "never",
  skipDownload: true,
  gpu: false,
  logLevel: "error",
  maxThreads: threads,
});
const model = await library.loadModel({ modelPath });
const context = await model.createContext({ threads, contextSize: model.trainContextSize });
const sequence = context.getSequence();
await timeText(sequence); // Reads the weights from the disk.
console.log(JSON.stringify(await timeText(sequence)));
await library.dispose();
