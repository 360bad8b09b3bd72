# pip installs this package, and make only distributes it.
