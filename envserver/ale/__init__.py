"""ale-py's own interfaces on the native engine, for programs that were written for ale-py."""

# Under `envserver run`, importing ale-py imports the rest of this package. So it comes first, when
# none of these modules is half loaded.
import ale_py  # noqa: F401

from envserver.engines.ale_version import require_reference

require_reference("Standing in for ale-py's own envs")
