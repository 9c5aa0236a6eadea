package cli

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"
	"github.com/spf13/cobra"

	"relay/internal/httpd/auth"
)

// keyBlock is one [[api_keys]] table.
type keyBlock struct {
	Name        string   `toml:"name"`
	SHA256      string   `toml:"sha256"`
	Routes      []string `toml:"routes,omitempty"`
	Admin       bool     `toml:"admin"`
	AdminRoutes []string `toml:"admin_routes,omitempty"`
	ReadOnly    bool     `toml:"read_only,omitempty"`
}

func newKeygenCommand() *cobra.Command {
	var block keyBlock
	cmd := &cobra.Command{
		Use:   "keygen NAME",
		Short: "Make an API key, and print the TOML block that admits it",
		Long: `Make an API key and print it once, with the TOML block that admits it. The block
holds only the key's digest, so it is safe to commit.`,
		Example: `  relay keygen checkout --route stripe-charges
  relay keygen on-call --admin
  relay keygen support --admin --read-only --route resend-emails`,
		Args: wantArgs("a name for the key"),
		RunE: func(cmd *cobra.Command, args []string) error {
			if cmd.Flag("route").Changed && (len(block.Routes) == 0 || slices.Contains(block.Routes, "")) {
				return usagef("--route needs a route's name; for a key to every route, leave it out")
			}
			if block.ReadOnly && !block.Admin {
				return usagef("--read-only limits an admin key; add --admin")
			}
			if block.Admin {
				block.AdminRoutes = block.Routes
			}
			var key string
			block.Name = args[0]
			key, block.SHA256 = auth.NewKey()

			var text strings.Builder
			encoder := toml.NewEncoder(&text)
			encoder.Indent = ""
			if err := encoder.Encode(map[string][]keyBlock{"api_keys": {block}}); err != nil {
				return fmt.Errorf("write the key's block: %w", err)
			}
			return show(cmd, object{"name": block.Name, "key": key, "sha256": block.SHA256, "toml": text.String()}, func(w io.Writer) {
				fmt.Fprintf(w, "The key, shown only this once:\n\n%s\n\n", key)
				fmt.Fprintf(w, "Add this to relay.toml, then run 'relay reload':\n\n%s", printableLines(text.String()))
			})
		},
	}
	cmd.Flags().StringSliceVar(&block.Routes, "route", nil, "admit the key only to this `ROUTE`, in the admin API too; may be repeated (default all)")
	cmd.Flags().BoolVar(&block.Admin, "admin", false, "admit the key to the admin API")
	cmd.Flags().BoolVar(&block.ReadOnly, "read-only", false, "with --admin: let the key read, but change and submit nothing")
	return cmd
}
