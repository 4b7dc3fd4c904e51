// Package surroundings declares what the Go blocks of the manual take for granted. Its imports are theirs too.
package surroundings

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"net/http"
	"os"
	"os/signal"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/twmb/franz-go/pkg/kgo"
	"google.golang.org/protobuf/proto"
	"gorm.io/gorm"

	"github.com/outbox/outbox"
	"github.com/outbox/outbox/dedupe"
	"github.com/outbox/outbox/idempotency"
	"github.com/outbox/outbox/outboxtest"
)

type (
	OrderCreated struct {
		SKU      string
		Quantity int
	}
	OrderPaid         struct{ Cents int }
	InventoryReserved OrderCreated
)

var (
	ctx         context.Context
	pool        *pgxpool.Pool
	id          string
	brokers     []string
	skus        []string
	quantities  []int
	c, consumer *dedupe.Consumer
	o           *outboxtest.Outbox
	db          *gorm.DB
	reservation InventoryReserved
	mux         *http.ServeMux
	call        *http.Request

	accountOf    func(*http.Request) string
	newInventory func(*pgxpool.Pool, []string) *dedupe.Consumer
	placeOrder   func(*pgxpool.Pool)
)
