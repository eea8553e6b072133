from roadsentry.cli import main

main()
