// Shortening names so that they can still be told apart.

const WORDS = /(?:\p{L}{1,12}|\p{N}{1,8}|[^])[^\p{L}\p{N}]{0,3}/gu;

/** Each name in so many characters at most. The words that most of the names share are the first to go. */
export function shortened(names, most) {
  if (names.every((name) => name.length <= most)) return names;
  const split = names.map((name) => name.match(WORDS) ?? []);
  const sharing = new Map();
  for (const words of split)
    for (const word of new Set(words)) sharing.set(word, (sharing.get(word) ?? 0) + 1);
  return split.map((words, own) => {
    if (names[own].length <= most) return names[own];
    // The words at which it first differs from each other name tell it apart.
    const others = split.filter((_, other) => other !== own);
    const telling = new Set(others.map((other) => words.findIndex((word, at) => word !== other[at])));
    const worth = (at) => (telling.has(at) ? 2 * names.length : 0) - sharing.get(words[at]);
    const order = [...words.keys()].sort((one, two) => worth(two) - worth(one) || one - two);
    const kept = new Set();
    const text = () =>
      words.map((word, at) => (kept.has(at) ? word : at && !kept.has(at - 1) ? "" : "…")).join("");
    for (const at of order) {
      kept.add(at);
      if (text().length <= most) continue;
      if (kept.size === 1) return `…${words[at].slice(1 - most)}`;
      kept.delete(at);
      if (!telling.has(at)) break;
    }
    return text();
  });
}
