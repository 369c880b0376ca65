from randori.cli.main import main

main()
