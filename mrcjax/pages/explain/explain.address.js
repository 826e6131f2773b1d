// The selection lives in the address, so that a reload or a shared link keeps it. Comes last.
// A notebook's frame has no address of its own.
if (location.protocol !== "about:") {
  const given = new URLSearchParams(location.hash.slice(1));
  const within = (name, count) => (/^\d+$/.test(given.get(name)) && given.get(name) < count ? Number(given.get(name)) : null);
  const [head, word, target] = [within("head", data.maps.length), within("word", tokens.length), within("target", tokens.length)];
  if (head !== null) select({ head, word, target, side: given.get("side") === "to" ? "to" : "from" });
  onSelect(() => {
    const kept = ["head", "word", "side", "target"].filter((name) => selection[name] !== null).map((name) => [name, selection[name]]);
    location.replace(`#${new URLSearchParams(kept)}`);
  });
}
