"""The fast engine's layout for a language model. docs/architecture.md traces a pair through it.

Prefill, teacher forcing and a step of decoding are each one call of `KVCache.compute`, on a batch.
A batch is a table of tokens (`tokens`), which `pairs` lays out:

    │ baseline 1: prompt, trie │ baseline 2 … │ pair 1's own tokens │ pair 2's … │
      └ a pair's shared prefix ┘

The trie (`token_tree`) holds the answers that are forced behind a prompt. `programs` takes a batch
through the layers, `tiles` is its attention, and `treatments` has its conditions. The host waits
once for each batch of pairs, and once for each step of decoding.

A pair's first layer is computed whole, though only its own heads change there. To reuse the others
would mean keeping their outputs too, and would save about a fiftieth of a grid's arithmetic.
"""
