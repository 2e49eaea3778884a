import sys

try:
    from protoserve.cli import main
except ModuleNotFoundError as error:
    sys.exit(f"This command needs {error.name}. Install protoserve in place of protoserve-slim.")

main()
