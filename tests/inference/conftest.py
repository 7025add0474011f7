from tests.interop.conftest import hub_folder, run  # noqa: F401
