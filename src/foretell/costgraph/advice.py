"""Error messages for a file that holds no cost graph."""

from __future__ import annotations

from foretell.errors import ScriptError

HOW_TO_RECORD = """To make TensorFlow record one:
  config = tf.compat.v1.ConfigProto()
  config.graph_options.build_cost_model = 1
  metadata = tf.compat.v1.RunMetadata()
  options = tf.compat.v1.RunOptions(trace_level="FULL_TRACE", output_partition_graphs=True)
  tf.compat.v1.Session(config=config).run(fetches, options=options, run_metadata=metadata)
  open("run.pb", "wb").write(metadata.SerializeToString())"""

GRAPH_DEF = "a GraphDef"
META_GRAPH = "a MetaGraphDef"
SAVED_MODEL = "a SavedModel"
STEP_STATS = "a StepStats trace"


def model_without_costs(file: str, kind: str) -> ScriptError:
    if kind == STEP_STATS:
        return ScriptError(f"{file} is {kind} alone; give the whole RunMetadata that holds it")
    return ScriptError(f"{file} is {kind}, which holds no cost graph. {HOW_TO_RECORD}")


def wrong_kind(file: str, kind: str) -> ScriptError:
    return ScriptError(
        f"{file} is {kind}; expected a CostGraphDef, a RunMetadata or a TensorBoard event file"
    )
