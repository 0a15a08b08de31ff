from grapharc.cli.main import main

raise SystemExit(main())
