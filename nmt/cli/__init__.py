"""`nmt-main`: from flags to calls, and from exceptions to exit statuses."""

import os
import sys
from collections.abc import Sequence
from importlib import import_module

from nmt import console
from nmt.cli.flags import VERBS, parse
from nmt.errors import Interrupted, RunError, UserError, WorkersFailed


def main(arguments: Sequence[str] | None = None) -> int:
    console.configure("INFO")
    try:
        _run(list(sys.argv[1:] if arguments is None else arguments))
    except (UserError, RunError) as error:
        console.log.critical("%s", error)
        return 2 if isinstance(error, UserError) else 1
    except (Interrupted, WorkersFailed) as ending:
        return ending.exit_status
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # the reader, such as `head`, has what it wants
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    return 0


def _run(arguments: list[str]) -> None:
    verb, flags = parse(arguments)
    console.configure(flags.log_level or "INFO")
    # Imported only now, so that `--help` is instant.
    from nmt.cli.request import request_of
    from nmt.runtime.allocator import keep_freed_memory
    from nmt.runtime.exceptions import as_our_errors
    from nmt.runtime.gpus import require_gpus
    from nmt.runtime.start import hush_native_logs

    keep_freed_memory()
    hush_native_logs()
    module, function = VERBS[verb][0].split(".")
    with as_our_errors():
        request = request_of(verb, flags)
        if flags.num_gpus:  # a rank needs only its own
            require_gpus(1 if flags.horovod else flags.num_gpus)
        getattr(import_module(f"{__name__}.{module}"), function)(request, flags)
