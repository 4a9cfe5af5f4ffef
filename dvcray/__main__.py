from dvcray.cli.main import main

main()
