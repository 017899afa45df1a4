"""Settings that would break voicedrift if it took them for its own."""

accept_content = ["json"]
broker_pool_limit = 2
task_default_queue = "host"
task_routes = {"voicedrift.*": {"queue": "nowhere"}}
task_default_rate_limit = "1000/s"
worker_hijack_root_logger = False
