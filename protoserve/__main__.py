from protoserve.cli import main

main()
