const OUTCOME_STATUS = { completed: "done", paused: "paused", drained: "paused", failed: "errored", budget: "errored" };
const ENTRY_STATUS = { asked: "paused", answered: "done", edited: "running", failed: "errored" };

const utc = (stamp) => stamp?.replace(/^([\d-]+)T([\d:]+)[.\d]*\+00:00$/, "$1 $2 UTC");

function storyRow(entry, shownRun) {
  const isRun = entry.kind === "run";
  const status = OUTCOME_STATUS[entry.outcome] ?? ENTRY_STATUS[entry.kind] ?? "event";
  const about = element("p", "about");
  if (isRun) about.append(element("b", "", element("bdi", "", entry.run)));
  if (entry.node) about.append(element("b", "", element("bdi", "", entry.node)));
  if (entry.actor != null) about.append(element("span", "actor", "by ", element("bdi", "", entry.actor)));
  if (entry.text) about.append(element("bdi", "", entry.text));
  if (entry.question) about.append(element("small", "", "to: ", element("bdi", "", readable(entry.question))));
  if (isRun && entry.run === shownRun) about.append(element("small", "", "shown below"));

  const body = element("div", "", about);
  if (entry.value != null) body.append(valueBlock(readable(entry.value), 2000));
  for (const [key, json] of entry.writes ?? []) {
    body.append(element("div", "write", element("h4", "", key), valueBlock(readable(json), 2000)));
  }
  if (entry.error != null) body.append(element("pre", "error", entry.error));
  const badge = element("span", `badge ${status}`, entry.outcome ?? entry.kind);
  return element("div", isRun ? "entry first" : "entry", element("small", "", utc(entry.at)), badge, body);
}

function showStory({ story, run, thread }) {
  if (!story.length) return;
  const runs = story.filter((entry) => entry.kind === "run").length;
  byId("story-panel").hidden = false;
  byId("story-about").textContent = `${thread ?? run} · ${count(runs)} ${runs === 1 ? "run" : "runs"}`;
  appendPaged(byId("story"), story, (entry) => storyRow(entry, run));
}
