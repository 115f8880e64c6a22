package main

import (
	"compress/gzip"
	"errors"
	"os"
	"path/filepath"

	"sluice/internal/cli"
	"sluice/internal/cli/manual"
)

// writeManual puts the man page and the shells' completions into dir.
func writeManual(dir string) error {
	root := cli.NewRoot()
	file, err := os.Create(filepath.Join(dir, "sluice.1.gz"))
	if err != nil {
		return err
	}
	packed := gzip.NewWriter(file)
	_, err = packed.Write(manual.ManPage(root))
	return errors.Join(err, packed.Close(), file.Close(),
		root.GenBashCompletionFileV2(filepath.Join(dir, "sluice.bash"), true),
		root.GenFishCompletionFile(filepath.Join(dir, "sluice.fish"), true),
		root.GenZshCompletionFile(filepath.Join(dir, "sluice.zsh")))
}
