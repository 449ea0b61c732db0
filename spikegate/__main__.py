from spikegate.cli import main

main()
