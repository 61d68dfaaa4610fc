from phasewatch_runner.cli import main

main()
