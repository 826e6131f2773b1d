"""What attribution takes for 25 and for 250 sentences, beside one pass over the same prompt.

python -m benchmarks.many_units --data DEV
"""

import argparse

import mrcjax
from benchmarks.measuring import machine, seconds
from mrcjax.attribution.measuring import Measurer, unit_conditions
from mrcjax.data.units import units_of
from mrcjax.engine.pool import DevicePool
from mrcjax.engine.task import Task

_WORDS = 10


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--data", required=True, help="its short sentences make the passage")
    options = parser.parse_args()
    model, data = mrcjax.load_model(options.model), mrcjax.load_data(options.data)
    found = (e.passage[slice(*own)] for e in data.examples for own in units_of(e, "sentence", "en"))
    short = list(dict.fromkeys(e for e in found if len(e.split()) <= _WORDS and e.endswith(".")))
    print(f"{options.model}, on {machine()}")
    for count in (25, 250):
        # Two passages that differ from the start, so that the cache does not serve the timed one.
        passages = ("\n\n".join(short[first : first + count]) for first in (1, 0))
        asked = [{"question": "Who won?", "passage": each} for each in passages]
        task = Task.of(model, mrcjax.load_data(asked), mrcjax.Windowing(), mrcjax.Decoding())
        first, timed = task.data.examples
        with DevicePool(task, unit_conditions(task, count + 10), mrcjax.Effort()) as pool:
            measurer = Measurer(
                pool, "sentence", mrcjax.default_config().attribute.candidates, False
            )
            measurer.measure([first], float)
            whole = seconds(lambda: measurer.measure([timed], float))  # noqa: B023
            measurer.measure([first], float)
            once = seconds(lambda: pool.windows([timed]))  # noqa: B023
        tokens = task.windows([timed])[0][0].prompt_length
        print(
            f"{count} sentences, {tokens:,} tokens: {whole:.1f} s, "
            f"or {whole / once:.1f} times the {once:.1f} s that the answer alone takes"
        )


if __name__ == "__main__":
    main()
