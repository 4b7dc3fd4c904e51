// Package migrations embeds the numbered SQL that makes the product's tables, one folder to a schema.
//
// Each file is a template in which .Schema is the quoted schema name. A function's body never holds that name, which
// could end the body's quoting: the function sets its search_path instead.
package migrations

import "embed"

// Files holds every folder of migrations.
//
//go:embed */*.sql
var Files embed.FS
