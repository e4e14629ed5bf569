/* POST /v1/shared-folder: which folder, if any, the changes that follow are meant for. */
#include "manage.pb-c.h"
#include "server/routes/routes.h"
#include "store/joining.h"

atdb_status atdb_handle_shared_folder(atdb_request *request, atdb_error *err)
{
    Atdb__SharedFolder *folder = &(Atdb__SharedFolder)ATDB__SHARED_FOLDER__INIT;
    if (request->body.size)
        ATDB_TRY(atdb_request_decode(request, &atdb__shared_folder__descriptor, &folder, err));
    if (!request->daemon->fleet) /* whose deletions a member must keep */
        ATDB_TRY(atdb_store_join_folder(request->daemon->store, folder->name, err));
    return atdb_reply_message(request, 200, &folder->base, err);
}
