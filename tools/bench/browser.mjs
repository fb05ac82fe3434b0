import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { chromium } from "playwright-core";

/** Starts $CHROMIUM, or the chromium on PATH. */
export function launchChromium() {
  const onPath = (process.env.PATH ?? "")
    .split(delimiter)
    .map((folder) => join(folder, "chromium"));
  const executablePath = process.env.CHROMIUM ?? onPath.find(existsSync);
  if (!executablePath) throw new Error("no chromium on PATH; run tools/setup browser");
  return chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
}
