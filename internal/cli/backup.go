package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"

	"github.com/spf13/cobra"

	"sluice/internal/setting"
)

func (a *app) backupCommand() *cobra.Command {
	var history bool
	cmd := &cobra.Command{
		Use:   "backup FILE",
		Short: "Write a consistent copy of the store to a new file",
		Long: "Write a consistent copy of the store to a new file, while Sluice goes on.\n" +
			"To restore it, stop Sluice and put the copy in an empty data directory as sluice.db.",
		Args: asInUse,
		RunE: a.calls(func(cmd *cobra.Command, c *client, args []string) error {
			catchStop(cmd)
			f, err := os.OpenFile(args[0], os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
			if err != nil {
				return fmt.Errorf("%w; name a new file in a folder that this user may write to", err)
			}
			size, err := c.backup(cmd.Context(), f, history)
			err = errors.Join(err, f.Sync(), f.Close())
			if err != nil {
				return errors.Join(err, os.Remove(args[0]))
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "wrote %s to %s\n", setting.Size(size), args[0])
			return err
		}),
	}
	cmd.Flags().BoolVar(&history, "history", false, "include the history of messages")
	return cmd
}

func (c *client) backup(ctx context.Context, w io.Writer, history bool) (int64, error) {
	response, err := c.open(ctx, http.MethodGet, fmt.Sprint("/backup?history=", history), nil)
	if err != nil {
		return 0, err
	}
	defer response.Close()
	return io.Copy(w, response)
}
