"""The private keys of a task's `configurable`."""

CALL = "__pregel_call"
CHECKPOINTER = "__pregel_checkpointer"
DURABILITY = "__pregel_durability"
READ = "__pregel_read"
READ_STATE = "__pregel_read_state"
REPLAY_STATE = "__pregel_replay_state"
RESUME_MAP = "__pregel_resume_map"
RESUMING = "__pregel_resuming"
RUNNER_SUBMIT = "__pregel_runner_submit"
RUNTIME = "__pregel_runtime"
SCRATCHPAD = "__pregel_scratchpad"
SEND = "__pregel_send"
STREAM = "__pregel_stream"
TASK_ID = "__pregel_task_id"

# Ours: the id and the namespace of a task, if the direct engine runs it.
DIRECT_TASK = "__grapharc_direct_task"
